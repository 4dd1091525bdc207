"""Soda Core 3 scans and Soda Core 4 contract verifications."""

from lineage_observe_client.soda.v3 import report_scan
from lineage_observe_client.soda.v4 import report_verification

__all__ = ["report_scan", "report_verification"]
