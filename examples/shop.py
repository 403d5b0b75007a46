"""Makes up the tables of a small shop, for the examples that start from tables."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv


def write_shop(folder: Path, customers: int = 500, products: int = 400, rows: int = 30_000) -> None:
    """Writes ``customers.csv``, ``products.csv`` and a year of ``purchases.csv``.

    A customer mostly keeps to one of ten aisles. The stars of a purchase depend on how kind the
    customer is and how good the product is, and no column tells either.
    """
    rng = np.random.default_rng(0)
    who = rng.integers(customers, size=rows)
    aisle = np.where(rng.random(rows) < 0.8, who % 10, rng.integers(10, size=rows))
    what = 10 * (rng.random(rows) ** 2 * (products // 10)).astype(int) + aisle
    liking = rng.normal(0, 0.7, customers)[who] + rng.normal(0, 0.7, products)[what]
    customer_keys = np.array([f"customer-{it:03}" for it in range(customers)])
    product_keys = np.array([f"product-{it:03}" for it in range(products)])
    tables = {
        "customers": {"id": customer_keys, "age": rng.integers(18, 80, customers)},
        "products": {"id": product_keys, "price": rng.integers(100, 2000, products) / 100},
        "purchases": {
            "customer": customer_keys[who],
            "product": product_keys[what],
            "date": np.datetime64("2025-01-01") + np.sort(rng.integers(365, size=rows)),
            "stars": np.clip(np.rint(3 + liking + rng.normal(0, 0.3, rows)), 1, 5).astype(int),
        },
    }
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")
