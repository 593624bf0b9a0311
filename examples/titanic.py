"""Prepare the Titanic passengers for a classifier.

    python examples/titanic.py [INPUT.csv [OUTPUT_FOLDER]] [--generate ROWS]

Given no input, it makes up some passengers. Set DDF_BACKEND to run it elsewhere.
"""

import argparse
import re
from pathlib import Path

import ddf_core as ddf
from ddf_core import col, udf, when
from ddf_core.ml import StandardScaler, StringIndexer

TITLE = re.compile(r" ([A-Za-z]+)\.")
TITLE_BANDS = {"Mr": 1, "Miss": 2, "Mlle": 2, "Ms": 2, "Mrs": 3, "Mme": 3, "Master": 4}
RARE_TITLE = 5


@udf("int64")
def title_band(name: str) -> int:
    match = TITLE.search(name)
    return TITLE_BANDS.get(match[1], RARE_TITLE) if match else 0


@udf("int64")
def age_band(age: float) -> int:
    return (
        0 if age <= 11 else 1 if age <= 18 else 2 if age <= 27 else 3 if age <= 40 else 4 if age <= 66 else 5
    )


@udf("int64")
def fare_band(fare: float) -> int:
    return 0 if fare <= 7.91 else 1 if fare <= 14.454 else 2 if fare <= 31 else 3 if fare <= 99 else 4


def features(passengers: ddf.DDF) -> ddf.DDF:
    people = (
        StringIndexer(columns=["Embarked"])
        .fit_transform(passengers)
        .drop("PassengerId", "Cabin", "Ticket")
        .dropna()
        .with_columns(Sex=when(col("Sex") == "male").then(1).otherwise(0))
        .with_columns(Name=title_band(col("Name")), Age=age_band(col("Age")), Fare=fare_band(col("Fare")))
    )
    return StandardScaler(columns=["Age", "Fare"]).fit_transform(people)


def made_up_passengers(rows: int) -> ddf.DDF:
    def draw(salt: int, choices: int) -> ddf.Expr:
        mixed = (col("id") * 48271 + salt * 7919) % 2147483647
        return mixed * (mixed + salt) % 2147483629 % choices

    def pick(salt: int, *options: str) -> ddf.Expr:
        choice, picked = draw(salt, len(options)), ddf.lit(options[0])
        for index, option in enumerate(options[1:], 1):
            picked = when(choice == index).then(option).otherwise(picked)
        return picked

    surname = pick(1, "Andersson", "Brown", "O'Brien", "van Impe", "Sage")
    title = pick(2, "Mr", "Mr", "Mr", "Mrs", "Miss", "Master", "Dr")
    return ddf.range(rows).select(
        PassengerId=col("id") + 1,
        Survived=draw(3, 2),
        Pclass=draw(4, 3) + 1,
        Name=surname + ", " + title + ". " + pick(5, "Anna Sofia", "John", 'Margaret "Molly"', "Karl Johan"),
        Sex=pick(6, "male", "male", "female"),
        Age=when(draw(7, 5) > 0).then((draw(8, 160) + 1) / 2),
        SibSp=draw(9, 4),
        Parch=draw(10, 3),
        Ticket="PC " + draw(11, 90_000).cast(str),
        Fare=draw(12, 12_000) / 100,
        Cabin=when(draw(13, 4) == 0).then("C" + draw(14, 150).cast(str)),
        Embarked=when(draw(15, 400) > 0).then(pick(16, "S", "S", "S", "C", "Q")),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", nargs="?", type=Path)
    parser.add_argument("output", nargs="?", type=Path, default=Path("output/titanic-features"))
    parser.add_argument("--generate", type=int, default=1000, metavar="ROWS", help="passengers to make up")
    arguments = parser.parse_args()
    if arguments.input is None:
        arguments.input = Path("output/titanic-passengers")
        made_up_passengers(arguments.generate).save.csv(arguments.input, mode="overwrite")

    result = features(ddf.read.csv(arguments.input))
    result.save.parquet(arguments.output, mode="overwrite")
    print(result.explain())
    ddf.read.parquet(arguments.output).show(5)


if __name__ == "__main__":
    main()
