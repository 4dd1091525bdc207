from django.db import models


class Product(models.Model):
    """A named set of datasets with an owner."""

    name = models.CharField(max_length=200, unique=True)
    description = models.TextField(blank=True)
    owner = models.CharField(max_length=254, blank=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/products/{self.id}/"


class Member(models.Model):
    """A dataset of a product, by name: it need not have been seen yet."""

    product = models.ForeignKey(Product, models.CASCADE, related_name="members")
    name_id = models.BigIntegerField(db_index=True)
    namespace = models.TextField()
    name = models.TextField()
