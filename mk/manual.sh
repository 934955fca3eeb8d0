#!/bin/sh
# Writes the manual page from the program's own help, so that the two cannot differ.
set -eu
program=$1

cat <<END
.TH SM86TRAIN 1 "" "$("$program" --version)"
.SH NAME
sm86train \\- train neural networks on NVIDIA SM86 GPUs and on the CPU
.SH SYNOPSIS
.B sm86train
.I COMMAND
.RI [ OPTION ...]
.SH DESCRIPTION
Fine-tunes, evaluates and exports language models, and shows and checks the kernels of libsm86train.
An option's value follows a space or "=".
.SH COMMANDS
END

"$program" --help | awk -F '  +' '/^  [a-z]/ { print $2 }' | while read -r command; do
    # shellcheck disable=SC2086 # a command may be two words
    "$program" $command --help | sed 's/\\/\\e/g; s/-/\\-/g' | awk -F '  +' '
        NR == 1 { sub(/^Usage: /, ""); print ".SS " $0; next }
        /^  \\-/ { print ".TP\n.B " $2; sub(/^ +/, ""); print (NF > 1 ? "\\&" $2 : ""); next }
        NF { sub(/^ +/, ""); print "\\&" $0 }'
done

cat <<'END'
.SH ENVIRONMENT
.TP
.B SM86TRAIN_DEVICE
The device that "auto" stands for: cuda:N, emu or cpu.
.TP
.B SM86TRAIN_EVIDENCE
A file from sm86train qualify, by which each op goes to the backend that was right and fastest.
.TP
.B SM86TRAIN_CODEGEN
"ptx" makes a GPU run PTX instead of our machine code.
.TP
.B SM86TRAIN_MATMUL
"cublaslt" sends every product to cuBLASLt, and "own" none.
.TP
.B SM86TRAIN_CUBLASLT
The cuBLASLt library to open.
.TP
.B SM86TRAIN_VECTOR
The widest instruction set for the CPU: portable, avx2, avx512 or avx512bf16.
.TP
.B SM86TRAIN_DUMP
A folder for the files of each kernel, as it is emitted.
.TP
.B SM86TRAIN_MPI, SM86TRAIN_NCCL
The libraries through which the ranks of "mpirun -n N sm86train train" sum their gradients.
.SH EXIT STATUS
0 for success, 1 for a failure and 2 for a bad command line.
.SH SEE ALSO
The API reference, api.md, in share/doc/sm86train.
END
