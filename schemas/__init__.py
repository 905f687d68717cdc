"""What things are: frozen models and errors. Private; the public names are in `prebrief`."""
