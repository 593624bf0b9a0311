"""TPC-H's 22 questions in SQL that DuckDB, Spark and Sail all accept, with the validation parameters."""

_REVENUE = "l_extendedprice * (1 - l_discount)"
_COUNTRY_CODES = "('13', '31', '23', '29', '30', '18', '17')"

SQL = {
    1: f"""
        select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, sum(l_extendedprice) as sum_base_price,
            sum({_REVENUE}) as sum_disc_price, sum({_REVENUE} * (1 + l_tax)) as sum_charge,
            avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
            count(*) as count_order
        from lineitem where l_shipdate <= date '1998-09-02'
        group by l_returnflag, l_linestatus order by l_returnflag, l_linestatus""",
    2: """
        select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
        from part join partsupp on p_partkey = ps_partkey join supplier on ps_suppkey = s_suppkey
            join nation on s_nationkey = n_nationkey join region on n_regionkey = r_regionkey
        where p_size = 15 and p_type like '%BRASS' and r_name = 'EUROPE' and ps_supplycost = (
            select min(ps_supplycost)
            from partsupp join supplier on ps_suppkey = s_suppkey join nation on s_nationkey = n_nationkey
                join region on n_regionkey = r_regionkey
            where ps_partkey = p_partkey and r_name = 'EUROPE')
        order by s_acctbal desc, n_name, s_name, p_partkey limit 100""",
    3: f"""
        select l_orderkey, sum({_REVENUE}) as revenue, o_orderdate, o_shippriority
        from customer join orders on c_custkey = o_custkey join lineitem on o_orderkey = l_orderkey
        where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
        group by l_orderkey, o_orderdate, o_shippriority order by revenue desc, o_orderdate limit 10""",
    4: """
        select o_orderpriority, count(*) as order_count
        from orders
        where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01'
            and exists (select 1 from lineitem where l_orderkey = o_orderkey and l_commitdate < l_receiptdate)
        group by o_orderpriority order by o_orderpriority""",
    5: f"""
        select n_name, sum({_REVENUE}) as revenue
        from customer join orders on c_custkey = o_custkey join lineitem on o_orderkey = l_orderkey
            join supplier on l_suppkey = s_suppkey and c_nationkey = s_nationkey
            join nation on s_nationkey = n_nationkey join region on n_regionkey = r_regionkey
        where r_name = 'ASIA' and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'
        group by n_name order by revenue desc""",
    6: """
        select sum(l_extendedprice * l_discount) as revenue
        from lineitem
        where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
            and l_discount between 0.05 and 0.07 and l_quantity < 24""",
    7: f"""
        select supp_nation, cust_nation, l_year, sum(volume) as revenue
        from (
            select seller.n_name as supp_nation, buyer.n_name as cust_nation,
                extract(year from l_shipdate) as l_year, {_REVENUE} as volume
            from supplier join lineitem on s_suppkey = l_suppkey join orders on l_orderkey = o_orderkey
                join customer on o_custkey = c_custkey join nation seller on s_nationkey = seller.n_nationkey
                join nation buyer on c_nationkey = buyer.n_nationkey
            where l_shipdate between date '1995-01-01' and date '1996-12-31'
                and ((seller.n_name = 'FRANCE' and buyer.n_name = 'GERMANY')
                    or (seller.n_name = 'GERMANY' and buyer.n_name = 'FRANCE'))) shipped
        group by supp_nation, cust_nation, l_year order by supp_nation, cust_nation, l_year""",
    8: f"""
        select o_year, sum(case when origin = 'BRAZIL' then volume else 0 end) / sum(volume) as mkt_share
        from (
            select extract(year from o_orderdate) as o_year, {_REVENUE} as volume, seller.n_name as origin
            from part join lineitem on p_partkey = l_partkey join supplier on l_suppkey = s_suppkey
                join orders on l_orderkey = o_orderkey join customer on o_custkey = c_custkey
                join nation buyer on c_nationkey = buyer.n_nationkey
                join region on buyer.n_regionkey = r_regionkey
                join nation seller on s_nationkey = seller.n_nationkey
            where r_name = 'AMERICA' and p_type = 'ECONOMY ANODIZED STEEL'
                and o_orderdate between date '1995-01-01' and date '1996-12-31') sold
        group by o_year order by o_year""",
    9: f"""
        select nation, o_year, sum(amount) as sum_profit
        from (
            select n_name as nation, extract(year from o_orderdate) as o_year,
                {_REVENUE} - ps_supplycost * l_quantity as amount
            from part join lineitem on p_partkey = l_partkey join supplier on l_suppkey = s_suppkey
                join partsupp on l_suppkey = ps_suppkey and l_partkey = ps_partkey
                join orders on l_orderkey = o_orderkey join nation on s_nationkey = n_nationkey
            where p_name like '%green%') sold
        group by nation, o_year order by nation, o_year desc""",
    10: f"""
        select c_custkey, c_name, sum({_REVENUE}) as revenue, c_acctbal, n_name, c_address, c_phone, c_comment
        from customer join orders on c_custkey = o_custkey join lineitem on o_orderkey = l_orderkey
            join nation on c_nationkey = n_nationkey
        where o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01' and l_returnflag = 'R'
        group by c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment
        order by revenue desc limit 20""",
    11: """
        with stock as (
            select ps_partkey, ps_supplycost * ps_availqty as worth
            from partsupp join supplier on ps_suppkey = s_suppkey join nation on s_nationkey = n_nationkey
            where n_name = 'GERMANY')
        select ps_partkey, sum(worth) as value
        from stock group by ps_partkey having sum(worth) > (select sum(worth) * 0.0001 from stock)
        order by value desc, ps_partkey""",
    12: """
        select l_shipmode,
            sum(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 1 else 0 end) as high_line_count,
            sum(case when o_orderpriority in ('1-URGENT', '2-HIGH') then 0 else 1 end) as low_line_count
        from orders join lineitem on o_orderkey = l_orderkey
        where l_shipmode in ('MAIL', 'SHIP') and l_commitdate < l_receiptdate and l_shipdate < l_commitdate
            and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01'
        group by l_shipmode order by l_shipmode""",
    13: """
        select c_count, count(*) as custdist
        from (
            select c_custkey, count(o_orderkey) as c_count
            from customer left join orders
                on c_custkey = o_custkey and o_comment not like '%special%requests%'
            group by c_custkey) counted
        group by c_count order by custdist desc, c_count desc""",
    14: f"""
        select 100 * sum(case when p_type like 'PROMO%' then {_REVENUE} else 0 end) / sum({_REVENUE})
            as promo_revenue
        from lineitem join part on l_partkey = p_partkey
        where l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01'""",
    15: f"""
        with earned as (
            select l_suppkey, sum({_REVENUE}) as total_revenue
            from lineitem where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01'
            group by l_suppkey)
        select s_suppkey, s_name, s_address, s_phone, total_revenue
        from supplier join earned on s_suppkey = l_suppkey
        where total_revenue = (select max(total_revenue) from earned) order by s_suppkey""",
    16: """
        select p_brand, p_type, p_size, count(distinct ps_suppkey) as supplier_cnt
        from partsupp join part on ps_partkey = p_partkey
        where p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
            and p_size in (49, 14, 23, 45, 19, 3, 36, 9)
            and ps_suppkey not in (
                select s_suppkey from supplier where s_comment like '%Customer%Complaints%')
        group by p_brand, p_type, p_size order by supplier_cnt desc, p_brand, p_type, p_size""",
    17: """
        select sum(l_extendedprice) / 7.0 as avg_yearly
        from lineitem join part on l_partkey = p_partkey
        where p_brand = 'Brand#23' and p_container = 'MED BOX'
            and l_quantity < (select 0.2 * avg(l_quantity) from lineitem where l_partkey = p_partkey)""",
    18: """
        select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) as quantity
        from customer join orders on c_custkey = o_custkey join lineitem on o_orderkey = l_orderkey
        where o_orderkey in (select l_orderkey from lineitem group by l_orderkey having sum(l_quantity) > 300)
        group by c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
        order by o_totalprice desc, o_orderdate limit 100""",
    19: f"""
        select sum({_REVENUE}) as revenue
        from lineitem join part on l_partkey = p_partkey
        where l_shipmode in ('AIR', 'AIR REG') and l_shipinstruct = 'DELIVER IN PERSON' and (
            (p_brand = 'Brand#12' and p_container in ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
                and l_quantity between 1 and 11 and p_size between 1 and 5)
            or (p_brand = 'Brand#23' and p_container in ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
                and l_quantity between 10 and 20 and p_size between 1 and 10)
            or (p_brand = 'Brand#34' and p_container in ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG')
                and l_quantity between 20 and 30 and p_size between 1 and 15))""",
    20: """
        select s_name, s_address
        from supplier join nation on s_nationkey = n_nationkey
        where n_name = 'CANADA' and s_suppkey in (
            select ps_suppkey from partsupp
            where ps_partkey in (select p_partkey from part where p_name like 'forest%') and ps_availqty > (
                select 0.5 * sum(l_quantity) from lineitem
                where l_partkey = ps_partkey and l_suppkey = ps_suppkey
                    and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'))
        order by s_name""",
    21: """
        select s_name, count(*) as numwait
        from supplier join lineitem own on s_suppkey = own.l_suppkey
            join orders on own.l_orderkey = o_orderkey join nation on s_nationkey = n_nationkey
        where o_orderstatus = 'F' and own.l_receiptdate > own.l_commitdate and n_name = 'SAUDI ARABIA'
            and exists (
                select 1 from lineitem fellow
                where fellow.l_orderkey = own.l_orderkey and fellow.l_suppkey <> own.l_suppkey)
            and not exists (
                select 1 from lineitem late
                where late.l_orderkey = own.l_orderkey and late.l_suppkey <> own.l_suppkey
                    and late.l_receiptdate > late.l_commitdate)
        group by s_name order by numwait desc, s_name limit 100""",
    22: f"""
        with chosen as (
            select c_custkey, c_acctbal, substring(c_phone, 1, 2) as cntrycode
            from customer where substring(c_phone, 1, 2) in {_COUNTRY_CODES})
        select cntrycode, count(*) as numcust, sum(c_acctbal) as totacctbal
        from chosen
        where c_acctbal > (select avg(c_acctbal) from chosen where c_acctbal > 0)
            and not exists (select 1 from orders where o_custkey = c_custkey)
        group by cntrycode order by cntrycode""",
}
