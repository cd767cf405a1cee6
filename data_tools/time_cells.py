"""The SQL that turns a time's text into Unix milliseconds."""

from a2dcdr.data_tools.pieces import literal
from a2dcdr.log_settings import TIME_UNITS, Layout

# The years 1982 to 2064, as a spreadsheet counts days.
SPREADSHEET_DAYS = (30_000, 60_000)
_UNIX_EPOCH_IN_DAYS = 25_569
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_UNAMBIGUOUS_DATES = ("%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_ORDERED_DATES = {
    "day-first": ("%d/%m/%y", "%d/%m/%Y"),
    "month-first": ("%m/%d/%y", "%m/%d/%Y"),
}
_ISO = r"\d{4}[-/]\d\d?[-/]\d\d?"


def time_sql(text: str, layout: Layout) -> tuple[str, str]:
    """The SQL, and what it expects in words."""
    form = layout.time_format or "auto"

    def local(moment: str) -> str:
        zone = layout.time_zone
        return f"epoch_ms(timezone({literal(zone)}, {moment}))" if zone else f"epoch_ms({moment})"

    if "%" in form:
        moment = f"try_strptime({text}, {literal(form)})"
        zoned = "%z" in form.lower()
        return f"epoch_ms({moment})" if zoned else local(moment), f"a time of the form {form}"

    is_number = rf"regexp_full_match({text}, '\d{{1,20}}([.,]\d{{1,20}})?')"
    number = f"replace({text}, ',', '.')::DOUBLE"
    # Strptime has no optional parts, so dates are brought to one form of punctuation.
    punctuated = rf"regexp_replace({text}, '^(\d+)[-.](\d+)[-.]', '\1/\2/')"
    written = rf"regexp_replace({punctuated}, ',? +', ' ', 'g')"
    dates = (*_ORDERED_DATES.get(form, ()), *_UNAMBIGUOUS_DATES)
    patterns = [date + clock for date in dates for clock in _CLOCKS]
    calendar = rf"""
        WHEN regexp_full_match({text}, '{_ISO}([ T][\d:.]+)?')
            THEN {local(f"TRY_CAST({text} AS TIMESTAMP)")}
        WHEN regexp_full_match({text}, '{_ISO}[ T][\d:.]+(Z|\+00(:?00)?)')
            THEN epoch_ms(TRY_CAST({text} AS TIMESTAMP))
        WHEN regexp_matches({text}, '^{_ISO}') AND NOT regexp_matches({text}, '[ap]m$', 'i')
            AND regexp_matches({text}, ':\d\d(\.\d+)? *[-+A-Za-z]')
            THEN epoch_ms(TRY_CAST({text} AS TIMESTAMPTZ))
        ELSE {local(f"try_strptime({written}, {patterns})")}"""
    if form in TIME_UNITS:
        numbers = f"WHEN {is_number} THEN {_floor(f'{number} * {TIME_UNITS[form]!r}')}"
    elif form == "spreadsheet":
        seconds = f"round((least({number}, 1e6) - {_UNIX_EPOCH_IN_DAYS}) * 86400)::BIGINT"
        numbers = f"WHEN {is_number} THEN {local(f'epoch_ms({seconds} * 1000)')}"
    else:
        compact = f"try_strptime(rpad({text}, 14, '0'), '%Y%m%d%H%M%S')"
        # Seconds, milliseconds, microseconds and nanoseconds do not overlap from 1973 to 5138.
        numbers = rf"""
            WHEN regexp_full_match({text}, '1(\d{{9}}|\d{{12}}|\d{{15}}|\d{{18}})')
                THEN CASE strlen({text}) WHEN 10 THEN {text}::BIGINT * 1000
                    WHEN 13 THEN {text}::BIGINT ELSE {text}[:13]::BIGINT END
            WHEN regexp_full_match({text}, '20\d{{6}}(\d{{4}}|\d{{6}})?') THEN {local(compact)}
            WHEN regexp_full_match({text}, '[34]\d{{4}}[.,]\d*[1-9]\d*') THEN NULL
            WHEN {is_number} THEN {
            _floor(f'''{number} * CASE WHEN {number} < 1e11 THEN 1e3
                WHEN {number} < 1e14 THEN 1 WHEN {number} < 1e17 THEN 1e-3 ELSE 1e-6 END''')
        }"""
    return f"CASE {numbers} {calendar} END", "Unix time or a date such as 2024-03-31 14:05:00"


def _floor(milliseconds: str) -> str:
    """A product of floats may fall just short of the whole number that was meant."""
    return f"TRY_CAST(floor({milliseconds} + 0.0005) AS BIGINT)"
