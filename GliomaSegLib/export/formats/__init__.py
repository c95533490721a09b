"""One module for each file format. `export.exporters.EXPORTERS` registers them."""
