from django.apps import AppConfig


class StoreConfig(AppConfig):
    name = "lineage.store"
    label = "lineage"  # Tables, backups and released migrations carry this label.
