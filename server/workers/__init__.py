"""`--workers N`: HTTP front ends that share one engine process for each device.

A front end reads requests and builds replies. An engine process only searches, so requests from
all front ends share its batches, and a GPU has one CUDA context.
"""
