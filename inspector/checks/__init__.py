"""The one judge: frames in, findings out. Each rule that traffic can break is written once, here.

A doubtful case gives no finding.
"""
