"""What a frozen encoder and string matching can tell about each candidate."""
