"""Writes the inputs of the chemistry examples for water, as .npy files in the current folder. Needs PySCF.

Usage: python integrals.py [BASIS]
"""

import argparse
import math

import numpy as np
import numpy.typing as npt
from pyscf import gto, scf

Array = npt.NDArray[np.float64]

BOND = 1.1  # Å
ANGLE = math.radians(104)


def spin_orbital_integrals(atomic: Array, orbitals: Array) -> Array:
    """<pq||rs>, where spin orbital 2p + s is orbital p with spin s."""
    chemists = np.einsum("klmn,kp,lq,mr,ns->pqrs", atomic, *[orbitals] * 4, optimize=True)
    chemists = np.kron(chemists, np.einsum("pq,rs->pqrs", np.eye(2), np.eye(2)))
    physicists = chemists.transpose(0, 2, 1, 3)
    # The mean with the pairs exchanged makes the antisymmetry exact, whatever the rounding.
    physicists = (physicists + physicists.transpose(1, 0, 3, 2)) / 2
    return np.asarray(physicists - physicists.transpose(0, 1, 3, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the inputs of the chemistry examples for water.")
    parser.add_argument("basis", nargs="?", default="sto-3g")
    x, z = BOND * math.sin(ANGLE / 2), BOND * math.cos(ANGLE / 2)
    atoms = [("O", (0, 0, 0)), ("H", (x, 0, z)), ("H", (-x, 0, z))]
    molecule = gto.M(atom=atoms, basis=parser.parse_args().basis, verbose=0)
    field = scf.RHF(molecule).run(conv_tol=1e-13, conv_tol_grad=1e-9)
    atomic = molecule.intor("int2e", aosym="s1")
    integrals, energies = spin_orbital_integrals(atomic, field.mo_coeff), np.repeat(field.mo_energy, 2)
    part = {"o": slice(molecule.nelectron), "v": slice(molecule.nelectron, None)}
    arrays = {"AO": atomic, "C": field.mo_coeff, "Eo": energies[part["o"]], "Ev": energies[part["v"]]}
    for block in ("oooo", "ooov", "vvoo", "voov", "vovv", "vvvv"):
        arrays[f"V{block}"] = integrals[tuple(part[kind] for kind in block)]
    for name, array in arrays.items():
        np.save(f"{name}.npy", np.ascontiguousarray(array))
    print(f"orbitals={molecule.nao} occupied={molecule.nelectron} virtual={len(energies) - molecule.nelectron}")


if __name__ == "__main__":
    main()
