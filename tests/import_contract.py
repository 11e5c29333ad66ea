"""A contract for import-linter that names what a package may import. Its own kinds name what it may not."""

import sys

from importlinter import Contract, ContractCheck, fields, output


class ImportsOnly(Contract):
    """``source`` reaches, even indirectly, only itself, the standard library and the packages named."""

    source = fields.StringField()
    own = fields.SetField(fields.StringField())
    dependencies = fields.SetField(fields.StringField())
    optional = fields.SetField(fields.StringField())

    def check(self, graph, verbose):
        allowed = {self.source, *self.own, *self.dependencies, *self.optional, *sys.stdlib_module_names}
        reached = graph.find_upstream_modules(self.source, as_package=True)
        others = [name for name in reached if not any(f"{name}.".startswith(f"{each}.") for each in allowed)]
        return ContractCheck(kept=not others, metadata={"others": sorted(others)})

    def render_broken_contract(self, check):
        output.print_error(f"{self.source} reaches {', '.join(check.metadata['others'])}")
