"""What runs inside a real pytest session. It imports only the standard library, so that no test can notice it."""
