"""What messages call a piece of memory."""

from rewritelab.rewriters.bastion.source.flows import Flows
from rewritelab.rewriters.bastion.source.places import Object, Place, Storage
from rewritelab.rewriters.bastion.source.program import Field


class Names:
    def __init__(self, flows: Flows) -> None:
        self._of_types = flows.program.field_names
        self._of_objects: dict[tuple[Object, Field], str] = {}
        """Where structs of one layout disagree, the name by which the object itself is used."""
        for instance in flows.instances:
            for each in instance.function.instructions:
                if each.field_name and len(self._of_types[each.field_name[0]]) > 1:
                    step, name = each.field_name
                    for place in flows.node(instance, each.result).places:
                        self._of_objects.setdefault((place.object, step), name)

    def of(self, place: Place) -> str:
        steps = (step for step in place.path if step.struct.fields)
        fields = "".join(f".{self._field(place.object, step)}" for step in steps)
        if place.object.storage is Storage.VARIABLE:
            variable, within, function = place.object.name.partition(" in ")
            return f"{variable}{fields}{within}{function}"
        return f"{fields[1:]} of {place.object.name}" if fields else place.object.name

    def _field(self, owner: Object, step: Field) -> str:
        names = self._of_types.get(step, set())
        if len(names) == 1:
            return min(names)
        return self._of_objects.get((owner, step), f"(field {step.number + 1})")
