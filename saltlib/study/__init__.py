"""What the notebooks import: their context, tables, plots, report, results directory and lesson."""
