from longpole.cli.main import run

run()
