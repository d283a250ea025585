"""Excel and OpenDocument workbooks. calamine decodes them."""
