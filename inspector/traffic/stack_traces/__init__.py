"""The exception in what a server has printed, as each runtime prints one."""
