"""TPC-H's 22 questions in DDF. Tables are joined in the order that the SQL names them, with no hints."""

from collections.abc import Callable
from datetime import date

import ddf_core as ddf
from ddf_core import DDF, Expr, col, when

Read = Callable[[str], DDF]
REVENUE = col("l_extendedprice") * (1 - col("l_discount"))
IS_LATE = col("l_commitdate") < col("l_receiptdate")


def linked(read: Read, first: str | DDF, *links: tuple[str | DDF, str, str]) -> DDF:
    """Inner joins. A link is the next table, a key of the tables before it, and its own key."""
    frame = read(first) if isinstance(first, str) else first
    for table, left, right in links:
        frame = frame.join(read(table) if isinstance(table, str) else table, left_on=left, right_on=right)
    return frame


def during(name: str, start: date, stop: date) -> Expr:
    return col(name).is_between(start, stop, closed="left")


ORDERS_OF_CUSTOMER = ("orders", "c_custkey", "o_custkey")
LINES_OF_ORDER = ("lineitem", "o_orderkey", "l_orderkey")
LINES_OF_PART = ("lineitem", "p_partkey", "l_partkey")
LINES_OF_SUPPLIER = ("lineitem", "s_suppkey", "l_suppkey")
ORDER_OF_LINE = ("orders", "l_orderkey", "o_orderkey")
PART_OF_LINE = ("part", "l_partkey", "p_partkey")
SUPPLIER_OF_LINE = ("supplier", "l_suppkey", "s_suppkey")
SUPPLIER_OF_STOCK = ("supplier", "ps_suppkey", "s_suppkey")
CUSTOMER_OF_ORDER = ("customer", "o_custkey", "c_custkey")
NATION_OF_SUPPLIER = ("nation", "s_nationkey", "n_nationkey")
NATION_OF_CUSTOMER = ("nation", "c_nationkey", "n_nationkey")
REGION_OF_NATION = ("region", "n_regionkey", "r_regionkey")


def q1(read: Read) -> DDF:
    return (
        read("lineitem")
        .filter(col("l_shipdate") <= date(1998, 9, 2))
        .group_by("l_returnflag", "l_linestatus")
        .agg(
            sum_qty=col("l_quantity").sum(),
            sum_base_price=col("l_extendedprice").sum(),
            sum_disc_price=REVENUE.sum(),
            sum_charge=(REVENUE * (1 + col("l_tax"))).sum(),
            avg_qty=col("l_quantity").mean(),
            avg_price=col("l_extendedprice").mean(),
            avg_disc=col("l_discount").mean(),
            count_order=ddf.count(),
        )
        .sort("l_returnflag", "l_linestatus")
    )


def q2(read: Read) -> DDF:
    stock = ("partsupp", "p_partkey", "ps_partkey")
    offers = linked(read, "part", stock, SUPPLIER_OF_STOCK, NATION_OF_SUPPLIER, REGION_OF_NATION).filter(
        col("p_size") == 15, col("p_type").str.ends_with("BRASS"), col("r_name") == "EUROPE"
    )
    cheapest = offers.group_by("p_partkey").agg(ps_supplycost=col("ps_supplycost").min())
    return (
        offers.join(cheapest, on=["p_partkey", "ps_supplycost"])
        .select("s_acctbal", "s_name", "n_name", "p_partkey", "p_mfgr", "s_address", "s_phone", "s_comment")
        .sort("s_acctbal", "n_name", "s_name", "p_partkey", descending=[True, False, False, False])
        .limit(100)
    )


def q3(read: Read) -> DDF:
    day = date(1995, 3, 15)
    return (
        linked(read, "customer", ORDERS_OF_CUSTOMER, LINES_OF_ORDER)
        .filter(col("c_mktsegment") == "BUILDING", col("o_orderdate") < day, col("l_shipdate") > day)
        .group_by("l_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=REVENUE.sum())
        .select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
        .sort("revenue", "o_orderdate", descending=[True, False])
        .limit(10)
    )


def q4(read: Read) -> DDF:
    return (
        read("orders")
        .filter(during("o_orderdate", date(1993, 7, 1), date(1993, 10, 1)))
        .join(read("lineitem").filter(IS_LATE), left_on="o_orderkey", right_on="l_orderkey", how="semi")
        .group_by("o_orderpriority")
        .agg(order_count=ddf.count())
        .sort("o_orderpriority")
    )


def q5(read: Read) -> DDF:
    sales = linked(
        read,
        "customer",
        ORDERS_OF_CUSTOMER,
        LINES_OF_ORDER,
        SUPPLIER_OF_LINE,
        NATION_OF_SUPPLIER,
        REGION_OF_NATION,
    )
    return (
        sales.filter(col("c_nationkey") == col("s_nationkey"), col("r_name") == "ASIA")
        .filter(during("o_orderdate", date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("n_name")
        .agg(revenue=REVENUE.sum())
        .sort("revenue", descending=True)
    )


def q6(read: Read) -> DDF:
    return (
        read("lineitem")
        .filter(during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)))
        .filter(col("l_discount").is_between(0.05, 0.07), col("l_quantity") < 24)
        .agg(revenue=(col("l_extendedprice") * col("l_discount")).sum())
    )


def q7(read: Read) -> DDF:
    def trade(seller: str, buyer: str) -> Expr:
        return (col("supp_nation") == seller) & (col("cust_nation") == buyer)

    sellers = read("nation").select(seller=col("n_nationkey"), supp_nation=col("n_name"))
    buyers = read("nation").select(buyer=col("n_nationkey"), cust_nation=col("n_name"))
    nations = (sellers, "s_nationkey", "seller"), (buyers, "c_nationkey", "buyer")
    return (
        linked(read, "supplier", LINES_OF_SUPPLIER, ORDER_OF_LINE, CUSTOMER_OF_ORDER, *nations)
        .filter(col("l_shipdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .filter(trade("FRANCE", "GERMANY") | trade("GERMANY", "FRANCE"))
        .group_by("supp_nation", "cust_nation", col("l_shipdate").dt.year().alias("l_year"))
        .agg(revenue=REVENUE.sum())
        .sort("supp_nation", "cust_nation", "l_year")
    )


def q8(read: Read) -> DDF:
    origins = read("nation").select(seller=col("n_nationkey"), origin=col("n_name"))
    buyers = ORDER_OF_LINE, CUSTOMER_OF_ORDER, NATION_OF_CUSTOMER, REGION_OF_NATION
    return (
        linked(read, "part", LINES_OF_PART, SUPPLIER_OF_LINE, *buyers, (origins, "s_nationkey", "seller"))
        .filter(col("r_name") == "AMERICA", col("p_type") == "ECONOMY ANODIZED STEEL")
        .filter(col("o_orderdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .group_by(col("o_orderdate").dt.year().alias("o_year"))
        .agg(mkt_share=when(col("origin") == "BRAZIL").then(REVENUE).otherwise(0).sum() / REVENUE.sum())
        .sort("o_year")
    )


def q9(read: Read) -> DDF:
    lines = linked(read, "part", LINES_OF_PART, SUPPLIER_OF_LINE).join(
        read("partsupp"), left_on=["l_suppkey", "l_partkey"], right_on=["ps_suppkey", "ps_partkey"]
    )
    return (
        linked(read, lines, ORDER_OF_LINE, NATION_OF_SUPPLIER)
        .filter(col("p_name").str.contains("green"))
        .group_by(col("n_name").alias("nation"), col("o_orderdate").dt.year().alias("o_year"))
        .agg(sum_profit=(REVENUE - col("ps_supplycost") * col("l_quantity")).sum())
        .sort("nation", "o_year", descending=[False, True])
    )


def q10(read: Read) -> DDF:
    details = "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"
    return (
        linked(read, "customer", ORDERS_OF_CUSTOMER, LINES_OF_ORDER, NATION_OF_CUSTOMER)
        .filter(during("o_orderdate", date(1993, 10, 1), date(1994, 1, 1)), col("l_returnflag") == "R")
        .group_by("c_custkey", "c_name", *details)
        .agg(revenue=REVENUE.sum())
        .select("c_custkey", "c_name", "revenue", *details)
        .sort("revenue", descending=True)
        .limit(20)
    )


def q11(read: Read) -> DDF:
    return (
        linked(read, "partsupp", SUPPLIER_OF_STOCK, NATION_OF_SUPPLIER)
        .filter(col("n_name") == "GERMANY")
        .group_by("ps_partkey")
        .agg(value=(col("ps_supplycost") * col("ps_availqty")).sum())
        .filter(col("value") > col("value").sum() * 0.0001)
        .sort("value", "ps_partkey", descending=[True, False])
    )


def q12(read: Read) -> DDF:
    is_urgent = col("o_orderpriority").is_in(["1-URGENT", "2-HIGH"])
    return (
        linked(read, "orders", LINES_OF_ORDER)
        .filter(col("l_shipmode").is_in(["MAIL", "SHIP"]), IS_LATE, col("l_shipdate") < col("l_commitdate"))
        .filter(during("l_receiptdate", date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("l_shipmode")
        .agg(
            high_line_count=when(is_urgent).then(1).otherwise(0).sum(),
            low_line_count=when(is_urgent).then(0).otherwise(1).sum(),
        )
        .sort("l_shipmode")
    )


def q13(read: Read) -> DDF:
    is_ordinary = ~col("o_comment").str.contains("special.*requests")
    return (
        read("customer")
        .join(read("orders"), left_on="c_custkey", right_on="o_custkey", how="left", where=is_ordinary)
        .group_by("c_custkey")
        .agg(c_count=col("o_orderkey").count())
        .group_by("c_count")
        .agg(custdist=ddf.count())
        .sort("custdist", "c_count", descending=True)
    )


def q14(read: Read) -> DDF:
    promoted = when(col("p_type").str.starts_with("PROMO")).then(REVENUE).otherwise(0)
    return (
        linked(read, "lineitem", PART_OF_LINE)
        .filter(during("l_shipdate", date(1995, 9, 1), date(1995, 10, 1)))
        .agg(promo_revenue=100 * promoted.sum() / REVENUE.sum())
    )


def q15(read: Read) -> DDF:
    best = (
        read("lineitem")
        .filter(during("l_shipdate", date(1996, 1, 1), date(1996, 4, 1)))
        .group_by("l_suppkey")
        .agg(total_revenue=REVENUE.sum())
        .filter(col("total_revenue") == col("total_revenue").max())
    )
    return (
        linked(read, "supplier", (best, "s_suppkey", "l_suppkey"))
        .select("s_suppkey", "s_name", "s_address", "s_phone", "total_revenue")
        .sort("s_suppkey")
    )


def q16(read: Read) -> DDF:
    criticised = read("supplier").filter(col("s_comment").str.contains("Customer.*Complaints"))
    return (
        linked(read, "partsupp", ("part", "ps_partkey", "p_partkey"))
        .filter(col("p_brand") != "Brand#45", ~col("p_type").str.starts_with("MEDIUM POLISHED"))
        .filter(col("p_size").is_in([49, 14, 23, 45, 19, 3, 36, 9]))
        .join(criticised, left_on="ps_suppkey", right_on="s_suppkey", how="anti")
        .group_by("p_brand", "p_type", "p_size")
        .agg(supplier_cnt=col("ps_suppkey").n_unique())
        .sort("supplier_cnt", "p_brand", "p_type", "p_size", descending=[True, False, False, False])
    )


def q17(read: Read) -> DDF:
    return (
        linked(read, "lineitem", PART_OF_LINE)
        .filter(col("p_brand") == "Brand#23", col("p_container") == "MED BOX")
        .filter(col("l_quantity") < 0.2 * col("l_quantity").mean().over("p_partkey"))
        .agg(avg_yearly=col("l_extendedprice").sum() / 7.0)
    )


def q18(read: Read) -> DDF:
    large = (
        read("lineitem").group_by("l_orderkey").agg(total=col("l_quantity").sum()).filter(col("total") > 300)
    )
    return (
        linked(read, "customer", ORDERS_OF_CUSTOMER, LINES_OF_ORDER)
        .join(large, left_on="o_orderkey", right_on="l_orderkey", how="semi")
        .group_by("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice")
        .agg(quantity=col("l_quantity").sum())
        .sort("o_totalprice", "o_orderdate", descending=[True, False])
        .limit(100)
    )


def q19(read: Read) -> DDF:
    def kind(brand: str, containers: list[str], least: int, largest: int) -> Expr:
        return (
            (col("p_brand") == brand)
            & col("p_container").is_in(containers)
            & col("l_quantity").is_between(least, least + 10)
            & col("p_size").is_between(1, largest)
        )

    return (
        linked(read, "lineitem", PART_OF_LINE)
        .filter(col("l_shipmode").is_in(["AIR", "AIR REG"]), col("l_shipinstruct") == "DELIVER IN PERSON")
        .filter(
            kind("Brand#12", ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], 1, 5)
            | kind("Brand#23", ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], 10, 10)
            | kind("Brand#34", ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], 20, 15)
        )
        .agg(revenue=REVENUE.sum())
    )


def q20(read: Read) -> DDF:
    shipped = (
        read("lineitem")
        .filter(during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)))
        .group_by("l_partkey", "l_suppkey")
        .agg(quantity=col("l_quantity").sum())
    )
    forest = read("part").filter(col("p_name").str.starts_with("forest"))
    surplus = (
        read("partsupp")
        .join(forest, left_on="ps_partkey", right_on="p_partkey", how="semi")
        .join(shipped, left_on=["ps_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"])
        .filter(col("ps_availqty") > 0.5 * col("quantity"))
    )
    return (
        linked(read, "supplier", NATION_OF_SUPPLIER)
        .filter(col("n_name") == "CANADA")
        .join(surplus, left_on="s_suppkey", right_on="ps_suppkey", how="semi")
        .select("s_name", "s_address")
        .sort("s_name")
    )


def q21(read: Read) -> DDF:
    is_anothers = col("l_suppkey") != col("l_suppkey_right")
    return (
        linked(read, "supplier", LINES_OF_SUPPLIER, ORDER_OF_LINE, NATION_OF_SUPPLIER)
        .filter(col("o_orderstatus") == "F", IS_LATE, col("n_name") == "SAUDI ARABIA")
        .join(read("lineitem"), on="l_orderkey", how="semi", where=is_anothers)
        .join(read("lineitem").filter(IS_LATE), on="l_orderkey", how="anti", where=is_anothers)
        .group_by("s_name")
        .agg(numwait=ddf.count())
        .sort("numwait", "s_name", descending=[True, False])
        .limit(100)
    )


def q22(read: Read) -> DDF:
    chosen = (
        read("customer")
        .with_columns(cntrycode=col("c_phone").str.slice(0, 2))
        .filter(col("cntrycode").is_in(["13", "31", "23", "29", "30", "18", "17"]))
    )
    usual = chosen.filter(col("c_acctbal") > 0).agg(usual=col("c_acctbal").mean())
    return (
        chosen.join(usual, where=col("c_acctbal") > col("usual"))
        .join(read("orders"), left_on="c_custkey", right_on="o_custkey", how="anti")
        .group_by("cntrycode")
        .agg(numcust=ddf.count(), totacctbal=col("c_acctbal").sum())
        .sort("cntrycode")
    )


QUERIES: dict[int, Callable[[Read], DDF]] = {number: globals()[f"q{number}"] for number in range(1, 23)}
