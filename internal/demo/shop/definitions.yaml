metrics:
  - {name: carted, description: Put something in the cart., kind: conversion, event: add_to_cart}
  - {name: bought, description: Finished a purchase., kind: conversion, event: purchase}
  - {name: revenue, description: Money spent by each visitor., kind: sum, event: purchase, value: revenue}
  - {name: orders, kind: count, event: purchase}
  - {name: order-value, description: The size of an average order., kind: ratio, numerator: revenue, denominator: orders}
  - {name: clicked, description: Clicked the banner on the home page., kind: conversion, event: click}
experiments:
  - name: checkout
    description: Checkout on one page. It truly lifts purchases and revenue.
    variants: [{name: control}, {name: one-page, config: {checkout-steps: 1}}]
    metrics: {primary: [bought], secondary: [revenue], guardrail: [order-value]}
  - name: button
    description: A green button. It truly changes nothing.
    variants: [{name: control}, {name: green, config: {color: green}}]
    metrics: {primary: [carted]}
  - name: search
    description: Instant search. It truly changes nothing, but loses exposures.
    variants: [{name: control}, {name: instant}]
    metrics: {primary: [carted]}
  - name: banner
    description: Three banners on the home page. A bandit learns that the discount gets most clicks.
    method: bandit
    bandit: {burn_in: 100, every: 5s}
    paths: [/home]
    variants: [{name: plain}, {name: discount}, {name: new-arrivals}]
    metrics: {primary: [clicked]}
  - name: free-shipping
    description: A lower threshold for free shipping. It has yet to start.
    status: draft
    cohort: 'country in ["US", "DE"] and not audience("buyers")'
    traffic: 50
    variants: [{name: control, config: {threshold: 50}}, {name: lower, config: {threshold: 25}}]
    metrics: {primary: [bought], guardrail: [order-value]}
audiences:
  - {name: buyers, description: Have bought at least once., where: 'did("purchase")'}
  - {name: young-mobile, description: Under 30 and on a phone., where: 'age < 30 and platform in ["ios", "android"]'}
  - {name: newsletter, description: Subscribers. The shop streams them in.}
flags:
  - {name: checkout-steps, description: How many pages the checkout has., type: integer, default: 3}
  - name: gift-wrap
    description: Offers gift wrapping in the cart.
    type: boolean
    default: false
    rules: [{cohort: 'plan == "plus"', value: true}, {cohort: 'audience("newsletter")', rollout: 25, value: true}]
rollups:
  - name: sales
    where: 'event == "purchase"'
    by: [country, platform]
    window: 1m
    aggregates: {orders: count, revenue: sum(revenue), buyers: uniques(user_id)}
