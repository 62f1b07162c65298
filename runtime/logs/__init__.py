"""The log file that all of Pannier's processes share. Modules just use `logging.getLogger`."""
