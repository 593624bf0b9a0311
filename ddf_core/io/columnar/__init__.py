"""Reading Parquet and Arrow files, whose row counts are known beforehand."""
