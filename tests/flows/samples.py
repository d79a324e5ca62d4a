DEPLOY = """\
flow deploy "Ship a service"
  ask "Which service?" -> service
  ask "Where?" choices=staging,prod -> env
  if env == prod
    ask "Deploy {service} to prod?" choices=Approve,Deny by=release timeout=24h -> verdict
    if verdict != Approve
      say "Not deployed."
      done
  tool deploy service={service} env={env} -> result
  call writer "One cheerful line about {result}" -> line
  set last {service}
  say "{line}"
"""
