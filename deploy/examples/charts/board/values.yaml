greeting: Hello
args: []
