"""Records and decisions as text and pictures. Every function here is pure."""
