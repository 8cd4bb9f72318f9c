from tritongen.cli import main

main(prog_name="tritongen")
