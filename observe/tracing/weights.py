"""Every number by which a trace is scored. Only `observe.tracing.scoring` reads them.

A weight is a natural logarithm of odds: +1 makes an origin 2.7 times as likely. It may differ by the defect that is
sought, and "other" then stands for the defects that are not listed.
"""

Weights = dict[str, float | dict[str, float]]

WEIGHTS: Weights = {
    # A name with a dot is a kind of evidence, and begins with the name of its module in `evidence/`. The modules run in
    # this order. Checks come first, because the writes that a check clears are hidden from the later modules.
    "checks.newly_fails": 4.0,
    "checks.anomaly": 3.5,
    "checks.value_moved": 2.0,
    "checks.passed": -5.0,
    "checks.passed_later": -2.5,
    "checks.table_was_fresh": -2.5,
    "checks.passed_loosely": -1.0,
    "checks.cleared_most": -1.0,
    "checks.cleared_some": -1.0,
    "checks.passed_between": 0.0,
    "sql.column": 3.5,
    "sql.rows": 3.5,
    "sql.unparsed": 2.0,
    "sql.nearby": 2.0,
    "sql.rounding": {"out_of_range": 1.0, "unknown": 1.0, "other": -3.0},
    "sql.nulled": 1.5,
    "sql.recompiled": 0.0,
    "sql.new_writer": 2.5,
    "sql.new_writer_differs": 3.5,
    "sql.new_writer_fits": 3.5,
    "sql.new_writer_alike": -0.5,
    "sql.new_writer_elsewhere": -4.0,
    "seeds.edited": 3.5,
    "seeds.unchanged": -5.0,
    "schemas.column": 3.2,
    "schemas.nearby": 1.0,
    "schemas.already_changed": 1.5,
    "delays.failed_run": {"stale": 5, "blocked": 5, "lost": 4, "unknown": 4, "low": 2, "broken": 1, "other": 0.5},
    "delays.missed_run": {"stale": 4.0, "blocked": 4.0, "lost": 2.5, "unknown": 1.5, "other": 0.5},
    "delays.missed_period": {"lost": 3.5, "other": 1.5},
    "delays.already_late": 1.5,
    "reruns.loaded_twice": {"unknown": 2.5, "other": 4.5},
    "reruns.old_period": {"unknown": 0.5, "other": 2.5},
    "reruns.same_size": {"unknown": -0.5, "other": 1.5},
    "reruns.retried": -1.0,
    "counts.rows_unusual": 3.5,
    "counts.rows_moved": 2.5,
    "counts.rows_usual": {"duplicates": -1.5, "other": -3.5},
    "counts.nulls_unusual": 4.0,
    "counts.nulls_usual": -5.0,
    "profiles.unusual": 3.5,
    "profiles.usual": -2.5,
    "profiles.usual_loosely": -1.0,
    "lookups.column": 3.0,
    "lookups.rows": 3.0,
    "lookups.nearby": 1.5,
    "findings.clean": -7.0,
    "findings.clean_later": -2.5,
    "findings.clean_loosely": -1.0,
    # What following the failing rows found counts on top of the best score that events give.
    "followed.edit": 15.0,
    "followed.check_edit": 15.0,
    "followed.schema": 14.0,
    "followed.changed": 11.0,
    "followed.repeated": 11.0,
    "followed.removed": 11.0,
    "followed.new_values": 11.0,
    "followed.only_there": 9.0,
    "followed.edit_matters": 9.0,
    "followed.touched": 6.5,
    "followed.unlike": 6.0,
    "followed.unmatched": 5.0,
    "followed.added": 3.5,
    "followed.apart": 3.0,
    "followed.never_had": 2.5,
    "followed.harmless_edit": -9.0,
    "followed.untouched": -6.0,
    "followed_margin": 0.5,  # Events count against a table in which something was found by no more than this.
    "edits.explains": 12.0,
    "edits.unclear": 3.0,
    "edits.does_not_explain": -2.0,
    "edits.failed_job": 3.5,
    "edits.unreported": -1.6,
    "edits.model_skipped": 1.0,
    "edits.readers_skipped": 2.0,
    "edits.bad_input": -3.5,
    "edits.no_error": -0.5,
    "edits.view_failed": -2.3,
    # Doubts about a reason, and the share of each further reason that is added to a table's best.
    "may_be_replaced": -2.5,
    "catches_up": -4.5,
    "further_reason": 0.3,
    # A table as the origin when nothing is known to have changed there. Bad data usually comes in at a source.
    "source": 0.0,
    "code_not_reported": -1.6,
    "code_unchanged": -4.0,
    "not_rewritten": -3.0,  # Only an edit that no job reported could have changed the table.
    "not_a_cause": -8.0,  # Nothing in the table could keep a job from running, or a query from compiling.
    # A defect that queries found on the path.
    "found": 3.0,  # This counts for each table from the failure up to the first that has a reason of its own.
    "found_loosely": 1.2,  # This counts once for a whole path.
    "found_first": 6.0,  # The defect is in this table, and queries have cleared its inputs.
    # Steps along the path.
    "computed": -0.3,
    "from_joined_table": -0.2,  # The table that supplies the rows usually changes more.
    "to_seed": -1.0,  # A seed changes less often than a source.
    "aggregated": -0.6,
    "whole_table": -0.5,  # Nothing says which column or table feeds this one.
    "wrong_key": -0.8,
    "one_side_only": 0.0,  # Only one of the two tables of a referential check is known.
    "compared": 0.0,  # This is one of the two tables of a comparison.
    "on_both_sides": -3.0,  # The defect would reach both of those tables alike.
    "unexplained": -1.0,  # The column could have stopped a query that sent no error.
    "input_lost": 3.5,  # The SQL was compiled without a column of this input, and no edit accounts for that.
    "input_maybe_lost": 1.5,  # The same happened, and an edit could account for it.
    "deduplicated": -2.5,  # The SQL keeps one row for each key of this input.
    "inner_joined": -1.0,
    "side_table": -0.8,
    "hidden_nulls": -1.0,  # A null becomes a default, or drops out of a sum.
    "refused_rows": -1.0,
    "fans_out": -0.8,
    "unmatched_in_outer_join": -0.7,
    "stale_lookup": -2.0,
    "through_key": -2.5,
    "through_condition": -2.5,
    "new_input": -2.5,  # Only the edited SQL reads this input, so whatever came from it came through the edit.
    "sidetrack": -2.5,  # The search has a better lead than this one.
    "unlikely": -5.0,
    "narrowed": -0.5,  # The search turns to the defect that another check or a count shows in the same column.
    "narrowed_from_vague": -1.3,
    "guessed_table": -3.0,
    "delay_lost_rows": -1.5,  # These three lead from a defect to whatever kept the table's job from running.
    "delay_did_harm": -2.5,
    "delay_lowered_values": -3.5,
    # Other checks downstream of rival origins, and the most that they can add or take away.
    "other_check_agrees": 2.5,
    "other_check_passed": -2.5,
    "other_checks_limit": 3.5,
    # How far a score may trail the best.
    "rival_margin": 4.0,  # Within this, an origin is still worth a cross-check or a query.
    "alternative_margin": 2.0,  # Within this, another defect in the same table cannot be ruled out.
    # The share of all the odds that each confidence needs.
    "high": 0.9,
    "high_for_edit": 0.99,
    "medium": 0.6,
    "plausible": 0.2,  # From this share up, a candidate that is not sure says that its evidence is thin.
    # The odds against its own best origin that a failure needs for another, to agree on that one with other failures.
    "agrees_with_sure": 0.01,
    "agrees_with_unsure": 0.1,
}
