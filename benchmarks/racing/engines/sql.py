"""The SQL that Spark, Sail and DuckDB share."""

GROUP = "select key, cast(sum(b) as bigint) as b, avg(value) as value from wide group by key"
JOIN = "select * from wide join lookup using (key)"
SORT = "select * from wide order by a nulls last, b"

BOARDINGS = """
select distinct card, day, time, line, vehicle, lon, lat from (
    select *, count(*) over (partition by card, day) as boardings from (
        select *, cast(time as date) as day from tickets join positions using (line, vehicle, bin)
    )
) where boardings >= 2
"""
PATHS = """
select card, day, time as origin_time, district as origin_district, income as origin_income,
    destination_time, destination_district, destination_income
from (
    select *, row_number() over in_time as place, last_value(time) over whole_day as destination_time,
        last_value(district) over whole_day as destination_district,
        last_value(income) over whole_day as destination_income
    from placed join districts using (code)
    window in_time as (partition by card, day order by time, line, vehicle, code),
        whole_day as (
            partition by card, day order by time, line, vehicle, code
            rows between unbounded preceding and unbounded following
        )
) where place = 1 order by card, day
"""
