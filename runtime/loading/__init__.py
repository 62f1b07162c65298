"""What every engine does until its model has loaded, whatever its role."""
