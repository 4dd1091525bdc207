"""Random edits of SQL, harmful and harmless. An edit never touches Jinja, so it applies to the compiled SQL too."""

import re

from tests.benchmarks.drills.faults import Edit, Fault

JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|--[^\n]*", re.DOTALL)
NAME = r"[a-z_]\w*(?:\.\w+)?"
CONTEXT = 60

# Each kind has patterns for the places where it can happen, and what each place can become.
HARMFUL = {
    "join_kind": [
        (r"\bleft join\b", ["inner join", "right join", "full join"]),
        (r"\binner join\b", ["left join", "full join"]),
    ],
    "join_condition": [
        (r"\s+and \w+\.\w+ = \w+\.\w+", [""]),
        (r"\b(on|and) (\w+\.\w+) = (\w+\.\w+)", [r"\1 \2 = \3 and abs(hashtext(\3::text)) % 5 > 0", r"\1 \2 >= \3"]),
    ],
    "filter": [
        (rf"\s+(?:where|and) {NAME} (?:<>|=|>|>=) (?:'\w+'|\d+)(?=\s*(?:\n|\)))", [""]),
        (rf"\s+where (?:not {NAME}|{NAME} is not null)(?=\s*(?:\n|\)))", [""]),
        (r"\bwhere (?=\w)", ["where not "]),
        (r"\bis not null\b", ["is null"]),
        (r"(?<=[\w')]) and (?=[a-z])", [" or "]),
    ],
    "operator": [
        (r" \+ ", [" - "]),
        (r" - ", [" + "]),
        (r"(?<!select) \* (?!from)", [" / ", " + "]),
        (r" / ", [" * "]),
        (r" (?:<|<=) ", [" > ", " = "]),
        (r" (?:>|>=) ", [" < ", " = "]),
        (r" <> ", [" = "]),
    ],
    "constant": [
        (r"(?<=[-+*/<>=] )(\d+)\b", [r"\g<1>0", r"1\1", "0"]),
        (r"(?<=[=>] )'(\w+)'", [r"'\1s'"]),
    ],
    "case": [
        (r"\s+when [^\n]+ then [^\n]+(?=\n\s*(?:when|else|end))", [""]),
        (r"\s+else [^\n]+?(?=\s+end\b)", [""]),
        (r"\b(then|else) '(\w+)'", [r"\1 '\2_'", r"\1 null"]),
    ],
    "grouping": [
        (r"\b(partition by [\w.]+), [\w.]+", [r"\1"]),
        (r"\bpartition by [\w.]+ (?=order)", [""]),
        (r"\b(select|count\()\s?distinct\b", [r"\1"]),
        (r"\bsum\(", ["max(", "avg("]),
        (r"\b(?:avg|max|min)\(", ["sum("]),
        (r"\brow_number\(", ["rank("]),
        (r"\bgroup by (\d+|[\w.]+)(?=\s*\n)", [r"group by rollup (\1)"]),
    ],
    "function": [
        (rf"\bcoalesce\(({NAME}), [^(),]+\)", [r"\1"]),
        (rf"\bnullif\(({NAME}), [^(),]+\)", [r"\1"]),
        (r"\bupper\(", ["lower("]),
        (r"\blower\(", ["upper("]),
        (r"\bgreatest\(", ["least("]),
    ],
}
HARMLESS = [
    (r"\bleft join\b", ["left outer join"]),
    (r"\bcount\(\*\)", ["count(1)"]),
    (r"\bon (\w+\.\w+) = (\w+\.\w+)(?=\s*\n)", [r"on \2 = \1"]),
    (r"\bwhere (?=\w)", ["where 1 = 1 and "]),
    (rf"\b({NAME}) is not null\b", [r"not (\1 is null)"]),
    (rf"\bcoalesce\(({NAME}), 0\)", [r"case when \1 is null then 0 else \1 end"]),
    (r"\bselect\n", ["select  -- Tidied.\n"]),
]


def harmful(rng, kind, code):
    if not (places := _places(code, HARMFUL[kind])):
        return None
    one, found, choices = rng.choice(places)
    edit = _edit(one, found, new := found.expand(rng.choice(choices)))
    line = one.text.count("\n", 0, found.end()) + 1
    what = f"{one.unit}, line {line}: {found[0].strip()!r} became {new.strip()!r}"
    return edit and Fault(kind, what, "code_change", one.datasets, edits=[edit])


def harmless(rng, code, fault):
    """A refactor of one model or task that the fault did not edit."""
    others = [one for one in code if len(one.datasets) == 1 and one.datasets[0] not in fault.datasets]
    one, found, choices = rng.choice(_places(others, HARMLESS))
    edit = _edit(one, found, found.expand(rng.choice(choices)))
    return [edit] if edit else []


def tightened(rng, limits):
    if not limits:
        return None
    limit = rng.choice(limits)
    most = int(limit.most * rng.choice([0.1, 0.25, 0.5]))
    what = f"the limit of {limit.dataset}.{limit.column} went from {limit.most} to {most}"
    edits = [Edit(limit.unit, str(limit.most), str(most))]
    return Fault("", what, "check_change", [limit.dataset], [limit.column], edits=edits) if most > 0 else None


def _masked(text):
    return JINJA.sub(lambda found: "\0" * len(found[0]), text)


def _places(code, patterns):
    return [
        (one, found, choices)
        for one in code
        for pattern, choices in patterns
        for found in re.finditer(pattern, _masked(one.text), re.IGNORECASE)
        if "\0" not in found[0]
    ]


def _edit(code, found, new):
    """The edit carries the plain SQL on each side of its place, so that it is found in one place only."""
    before = found.string[: found.start()][-CONTEXT:].rpartition("\0")[2].lstrip()
    after = found.string[found.end() :][:CONTEXT].partition("\0")[0].rstrip()
    old = before + found[0] + after
    return Edit(code.unit, old, before + new + after) if len(old) > 6 and code.text.count(old) == 1 else None
