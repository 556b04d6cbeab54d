image: {name: shop, tag: "1.2"}
ports: [80, 443]
