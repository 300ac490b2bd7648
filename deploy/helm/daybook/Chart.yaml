apiVersion: v2
name: daybook
description: Runs coding agents as durable, event-sourced sessions
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
