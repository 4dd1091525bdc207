from collections import defaultdict

from django.db import models

from lineage.core.names import DatasetName
from lineage.core.pairs import grouped_sets
from lineage.store.rows import datasets_of
from observe.common.urls import page_path


class Product(models.Model):
    """A named set of datasets with an owner."""

    name = models.CharField(max_length=200, unique=True)
    description = models.TextField(blank=True)
    owner = models.CharField(max_length=254, blank=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return page_path("product", self.id)

    def dataset_names(self) -> dict[int, DatasetName]:
        """Returns the names of its datasets, by name id."""
        return {member.name_id: DatasetName(member.namespace, member.name) for member in self.members.all()}


class Member(models.Model):
    """A dataset of a product, by name: it need not have been seen yet."""

    ENVIRONMENT_KEY = "name_id"

    product = models.ForeignKey(Product, models.CASCADE, related_name="members")
    name_id = models.BigIntegerField(db_index=True)
    namespace = models.TextField()
    name = models.TextField()


def products_by_dataset() -> defaultdict[int, set[Product]]:
    """Maps each dataset to its products. A member that no event has named is listed under the id of its name."""
    members = list(Member.objects.select_related("product"))
    dataset_of = datasets_of({member.name_id for member in members})
    return grouped_sets((dataset_of.get(member.name_id, member.name_id), member.product) for member in members)
