"""Recording a run: the launcher, the doctor and the marker API."""
