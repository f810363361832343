"""Tables with named columns, from text, workbooks, Parquet and data frames."""
