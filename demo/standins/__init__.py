"""Servers on loopback that speak Google's and Microsoft's protocols, for the demo and the tests."""
