# The Secrets of the chart 0.1.0, which Helm made and so owns.
apiVersion: v2
name: fleetward
version: 0.1.0
