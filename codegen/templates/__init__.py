"""What the templates of both back ends are built from."""
