"""`stallguard doctor`: find out, by trying, what the guard can see and do on this machine."""
