apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: 1
profiles:
- name: flaky
  pluginConfig:
  - {name: RemovePodsHavingTooManyRestarts, args: {podRestartThreshold: 5}}
  plugins:
    deschedule: {enabled: [RemovePodsHavingTooManyRestarts]}
