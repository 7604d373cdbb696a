"""Tables, plots and pages, made from finished results."""
