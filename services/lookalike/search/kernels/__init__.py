"""The compiled loops of search. They check no bounds."""
