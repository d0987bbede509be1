"""A network like mainland China's, inside namespaces that have no route out.

Each source and mirror has its own name, address and certificate, and tools keep their default
settings. It needs Linux, root, nftables and iproute2.

    with Mainland() as net:
        net.impair(Fault(PYPI_FILES, "drop"))
        done = net.run("stallguard run -- pip install sample")

| Module      | Job                                                  |
|-------------|------------------------------------------------------|
| `hosts`     | The sources and mirrors, and where each keeps a file |
| `content`   | The packages that they hold                          |
| `faults`    | What can go wrong with a host                        |
| `server`    | One connection to a host                             |
| `namespace` | The isolation                                        |
| `network`   | All of these together, with a user's machine         |
| `projects`  | Projects that several situations share               |
| `trial`     | Run a situation as an agent would, and judge it      |
"""
