"""The probe for clients.

run.py              which cases apply, and the trials of each
stage.py            one trial's listeners, with scripted_server.py and protection.py behind them
driver.py           what either kind of driver gives back
short_driver.py     a process for each trial, which follows a fixed script
command_driver.py   a process for many trials, with driver_process.py and commands.py
behaviour.py        what the outcomes of the fixed script say about the client
"""
