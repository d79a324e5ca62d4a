from hellig.cli import main

main(prog_name="hellig")
