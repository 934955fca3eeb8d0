# Fails if a file includes a header of a layer that is not its own or below it.
# The public headers, the model library and the programs may include no inner layer at all.
# Calls by way of the public headers are checked in the objects, by tests/abi/test_layers.c.

BEGIN {
    uses["base"] = "base"
    uses["isa"] = "base isa"
    uses["emit"] = "base isa emit"
    uses["emu"] = "base isa emu"
    uses["runtime"] = "base runtime"
    uses["ops"] = "base isa emit runtime ops"
    uses["graph"] = "base isa emit runtime ops graph"
    uses["lm"] = ""
    uses["cli"] = ""
}

function refuse(reason) {
    printf "%s:%d: %s\n", FILENAME, FNR, reason
    failed = 1
}

FNR == 1 {
    split(FILENAME, path, "/")
    own = path[1] == "src" ? path[2] : path[1]
    if (path[1] == "src" && !(own in uses))
        refuse(own " is no layer")
    allowed = own in uses ? uses[own] : ""
}

/^[ \t]*#[ \t]*include[ \t]*["<].*\// {
    split($0, quoted, /["<>]/)
    split(quoted[2], header, "/")
    is_roundabout = quoted[2] ~ /^\/|\.\//
    if (is_roundabout || (header[1] in uses && !index(" " allowed " ", " " header[1] " ")))
        refuse(own " may not include " quoted[2])
}

END {
    exit failed
}
