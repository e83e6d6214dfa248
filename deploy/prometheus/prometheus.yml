rule_files:
  - alerts.yml

scrape_configs:
  - job_name: mailward
    scrape_interval: 30s
    scheme: https
    authorization:
      credentials_file: mailward-token  # holds METRICS_TOKEN
    static_configs:
      - targets: [mailward.example.com]
