# For the Compose file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: evictd
    static_configs:
      - targets: ["evictd:9464"]
