apiVersion: v2
name: splitfold
description: Real-time experiment analytics on Kafka
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
