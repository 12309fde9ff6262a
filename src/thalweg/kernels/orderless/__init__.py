"""An orderless deep NADE (Uria, Murray and Larochelle 2014) for tables of categories and numbers."""
