"""The parts that a rebuilt query may have. None of them writes, reads a file, calls a host or tells of the server."""

import re

from sqlglot import exp

from lineage.sql.parsing import Node

# What these characters mean inside quotes depends on the engine, its driver or a setting of the server.
UNQUOTABLE = re.compile(r"[\\\x00-\x1f\x7f`]|\$\{|%[%(]")
NUMBER = re.compile(r"\d*\.?\d*(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
KEYWORD = re.compile(r"\w*|CURRENT ROW", re.ASCII)

# These are the names of sqlglot's classes.
QUERIES = """
    Select Union Except Intersect Subquery With CTE From Join Where Group Having Qualify Order Ordered Limit Offset
    Table TableAlias Alias Star Distinct Exists All Any Values Lateral Unnest GenerateSeries ExplodingGenerateSeries
    GenerateDateArray Window WindowSpec Filter WithinGroup IgnoreNulls RespectNulls Rollup Cube GroupingSets
"""
AGGREGATES = """
    Count CountIf Sum Avg Min Max Median Mode PercentileCont PercentileDisc Stddev StddevPop StddevSamp Variance
    VariancePop Corr LogicalAnd LogicalOr AnyValue ArgMax ArgMin ArrayAgg GroupConcat Grouping RowNumber Rank DenseRank
    PercentRank CumeDist Ntile Lag Lead FirstValue LastValue NthValue
"""
CLOCKS = "CurrentDate CurrentDatetime CurrentTimestamp"
ON_ONE_ROW = """
    Column Identifier Literal Null Boolean Var Kwarg Paren Tuple Array Interval DataType DataTypeParam Cast TryCast
    And Or Not Is In Between EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Like ILike SimilarTo RegexpLike RegexpILike
    Case If Coalesce Nullif Greatest Least Nvl2 DecodeCase
    Add Sub Mul Div IntDiv Mod Pow Neg Abs Sign Round Ceil Floor Trunc Sqrt Exp Ln Log Pi SafeDivide
    Sin Cos Tan Asin Acos Atan Atan2 Radians Degrees
    DPipe Concat ConcatWs Lower Upper Initcap Trim Length Left Right Substring StrPosition SplitPart Replace Translate
    Pad Reverse StartsWith EndsWith Contains RegexpReplace RegexpExtract ToChar ToNumber MD5 MD5Digest LowerHex Hex SHA2
    Extract Date Time Timestamp Datetime Year Quarter Month Week Day DayOfWeek DayOfYear Hour Minute Second LastDay
    DateTrunc TimestampTrunc DatetimeTrunc DateAdd DateSub DateDiff TimestampAdd TimestampSub TimestampDiff DatetimeAdd
    DatetimeSub DatetimeDiff AddMonths MakeInterval DateFromParts TimestampFromParts TimeFromParts AtTimeZone
    ConvertTimezone TimeToStr StrToDate StrToTime UnixToTime TimeToUnix TsOrDsToDate TsOrDsToTimestamp TsOrDsAdd
    JSONExtract JSONExtractScalar JSONBExtract JSONBExtractScalar JSONPath JSONPathRoot JSONPathKey JSONPathSubscript
"""
# sqlglot has no class for these built-in functions.
OTHER_FUNCTIONS = {"age", "date_part", "datetime", "julianday", "to_date", "to_timestamp"}

ROW_LEVEL = frozenset(ON_ONE_ROW.split())
ANY_LEVEL = ROW_LEVEL.union(QUERIES.split(), AGGREGATES.split(), CLOCKS.split())


def is_quotable(text: str) -> bool:
    return not UNQUOTABLE.search(text)


def is_allowed(node: Node, names: frozenset[str] = ANY_LEVEL) -> bool:
    """Judges one node, and not the nodes below it."""
    if type(node) is exp.Anonymous:
        return isinstance(node.this, str) and node.this.lower() in OTHER_FUNCTIONS
    if type(node).__name__ not in names:
        return False
    if isinstance(node, exp.Literal):
        return is_quotable(node.this) if node.is_string else bool(NUMBER.fullmatch(node.this))
    if isinstance(node, exp.Identifier):
        return node.quoted and is_quotable(node.this)
    if isinstance(node, exp.DataType) and node.this == exp.DataType.Type.USERDEFINED:
        return False
    # Any other text of a node is written into the query without quotes.
    texts = [one for own in node.args.values() for one in (own if isinstance(own, list) else [own])]
    return all(KEYWORD.fullmatch(text) for text in texts if isinstance(text, str))
