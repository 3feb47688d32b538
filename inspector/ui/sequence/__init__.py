"""The screen that draws a call or a session as lanes and arrows."""
