"""Models for other runtimes: one program from an image's pixels to its detections."""
